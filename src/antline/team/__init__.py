"""Teams: agents that one command starts, each in a pane of one tmux session."""
