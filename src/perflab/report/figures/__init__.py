"""The figures, each of which is made from a StudyTable alone."""
