"""The generation function for our source models under bilby's samplers and bilby_pipe."""

from typing import Any

import pandas as pd
from bilby.core.prior import PriorDict
from bilby.gw import conversion

from .model import model_of
from .parameters import as_posterior, with_derived


def generate_all_parameters(
    sample: Any, likelihood: Any = None, priors: PriorDict | None = None, npool: int = 1
) -> Any:
    """As bilby's own, which reconstructs marginalised parameters, plus the theory's columns."""
    if likelihood is None or not isinstance(sample, pd.DataFrame):
        return sample  # an injection
    if hasattr(likelihood, "reconstruct"):
        return likelihood.reconstruct(sample, likelihood, priors)
    model = model_of(likelihood.waveform_generator.frequency_domain_source_model)
    kind = "bns" if "lambda_1" in model.arguments else "bbh"
    sample = getattr(conversion, f"generate_all_{kind}_parameters")(
        sample, likelihood, priors, npool
    )
    columns = {key: column.to_numpy() for key, column in sample.items()}
    return as_posterior(with_derived(columns, model.theory))
