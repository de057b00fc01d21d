"""What the pipeline does only for programs with passes or rules of the user's."""
