"""The ops of a `tf.function`, before and after TensorFlow's graph optimiser."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tfdata_course.measure.capture import captured_output

_PLUMBING = {"Const", "Identity", "NoOp", "Placeholder", "_Arg", "_Retval"}


def _working_ops(nodes: Iterable[Any]) -> list[str]:
    return [node.op for node in nodes if node.op not in _PLUMBING]


def ops_traced_and_run(function: Any, argument: np.ndarray) -> tuple[list[str], list[str]]:
    """For a function of one array that uses no variable, on the CPU.

    A session is the one public way to get the optimised graph back.
    """
    traced = function.get_concrete_function(argument).graph
    definition, v1 = traced.as_graph_def(), tf.compat.v1
    record = v1.RunMetadata()
    with captured_output(), tf.Graph().as_default():  # some versions log when a session starts
        with tf.device("/CPU:0"):
            tf.import_graph_def(definition, name="")
        with v1.Session(config=v1.ConfigProto(device_count={"GPU": 0})) as session:
            session.run(
                traced.outputs[0].name,
                {traced.inputs[0].name: argument},
                options=v1.RunOptions(output_partition_graphs=True),
                run_metadata=record,
            )
    run = [node for graph in record.partition_graphs for node in graph.node]
    return _working_ops(definition.node), _working_ops(run)
