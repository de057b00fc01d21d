"""From "optimized" to "bufferized": where each array lives."""
