# JupyterLab's terminal under `tfdata-course lab`: your own settings, then the course's commands first.
[ -f ~/.bashrc ] && . ~/.bashrc
export PATH="$TFDATA_COURSE_SCRIPTS:$PATH"
