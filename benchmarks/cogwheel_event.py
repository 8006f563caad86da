"""cogwheel as shipped, under GR, on a real event. Run it with the Python that has cogwheel-pe.

python benchmarks/cogwheel_event.py CASE_FOLDER WORK_FOLDER GPS CHIRP_MASS APPROXIMANT PRIOR
"""

import sys
from pathlib import Path

import numpy as np
from cogwheel import data, sampling
from cogwheel.posterior import Posterior
from gwpy.timeseries import TimeSeries

case, work, gps, chirp_mass, approximant, prior = sys.argv[1:]
files = [Path(work) / f"{site}1.hdf5" for site in "HL"]
for site, file in zip("HL", files, strict=True):
    strain = TimeSeries.read(next(Path(case).glob(f"{site}-*.hdf5")), format="hdf5.gwosc")
    TimeSeries(strain.value, t0=strain.t0, dt=strain.dt, name="strain").write(file, overwrite=True)
# Its default filter and segment do not fit in 32 s of data.
event = data.EventData.from_timeseries(
    *(files, Path(case).name, "HL", float(gps)), t_before=6.0, t_after=2.0, wht_filter_duration=4.0
)
posterior = Posterior.from_event(event, float(chirp_mass), approximant, prior)
sampler = sampling.Nautilus(posterior, run_kwargs={"n_live": 1000})
sampler.run(sampler.get_rundir(work))
weights = np.exp(sampler.sampler.posterior()[1])
print(f"ln B {sampler.sampler.log_z:.2f}, {weights.sum() ** 2 / (weights @ weights):.0f} samples")
