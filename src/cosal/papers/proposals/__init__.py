"""Saliency proposals are maps from one photo each, made without labels. They expect a long side of about 300."""

from cosal.papers.proposals.attention import attention
from cosal.papers.proposals.gp import gp
from cosal.papers.proposals.mb_plus import mb_plus
from cosal.papers.proposals.milp import milp
from cosal.papers.proposals.mst import mst
from cosal.papers.proposals.rrwr import rrwr

__all__ = ["attention", "gp", "mb_plus", "milp", "mst", "rrwr"]
