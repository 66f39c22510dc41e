"""`build`: a conversation becomes a pipeline, by a loop of Reason, Question and Act."""
