"""Parameters of the detection paper's IPR and PBCL modules."""

from boxless.core.params.common import Section


class IprParams(Section):
    enabled: bool = False
    """Rebuild proposals from clusters in every step."""


class PbclParams(Section):
    enabled: bool = False
    """Add the contrastive loss between clustered proposals."""
