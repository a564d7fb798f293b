"""Score maps and masks against the truth."""

from cosal.metrics.scores import ImageScores, Scores, score_image, summarize

__all__ = ["ImageScores", "Scores", "score_image", "summarize"]
