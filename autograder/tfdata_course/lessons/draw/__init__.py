"""The figures of each lesson, so that its cells show only the tf.data code."""
