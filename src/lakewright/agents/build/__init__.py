"""`build`: a conversation becomes a pipeline, or a change to one."""
