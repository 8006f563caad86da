"""From a campaign's ini file to its events, with no sampling."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from setups import TIME

from gr_plugins.pipeline.campaign.plan import plan_events
from gr_plugins.pipeline.campaign.settings import parse_settings
from gr_plugins.pipeline.campaign.work import write_analysis
from gr_plugins.pipeline.preparation import prepared

START = "[campaign]\nanalysis = a.ini\n"
POPULATION = """
[population]
chirp_mass = Uniform(11, 13)
mass_ratio = Uniform(0.3, 1)
mass_1 = Constraint(0, 20)
luminosity_distance = Uniform(500, 3000)
"""


def plan(text, path="c.ini", **options):
    return plan_events(parse_settings(Path(path), text, options), Path("out").absolute())


def stamps(events):
    return {event.name: event.stamp for event in events}


def test_a_grid_is_the_product_of_its_axes_each_with_its_own_noise(write_ini):
    write_ini()
    grid = "[grid]\nlambda_g = geomspace(1e16, 1e18, 3)\ndetectors = [H1], [H1, L1]\n"
    events = plan(START + "repeats = 2\n" + grid)
    assert len({event.settings["generation-seed"] for event in events}) == len(events) == 12
    assert len({event.group for event in events}) == 6
    with prepared(write_analysis(events[-1])) as ready:
        assert ready.injection["lambda_g"] == 1e18
        assert len(ready.jobs[0].exact.interferometers) == 2


def test_a_grids_distance_theory_and_prior_replace_the_analysiss(write_ini):
    write_ini()
    [event] = plan(
        START + "[grid]\nluminosity_distance = 900\ntheory = dchi_2\ndchi_2 = 0.5\n"
        "prior.ra = Uniform(${ra} - 0.1, ${ra} + 0.1, latex_label='$a$')\n"
    )
    with prepared(write_analysis(event)) as ready:
        assert (ready.injection["luminosity_distance"], ready.injection["dchi_2"]) == (900, 0.5)
        assert ready.jobs[1].model.theory_name == "massive_graviton"
        assert ready.jobs[1].priors["ra"].maximum == pytest.approx(1.4)


def test_a_population_follows_its_priors_constraints_and_snr_limits(write_ini):
    write_ini()
    events = plan(START + "draws = 12\nminimum-snr = 14\nmaximum-snr = 30\n" + POPULATION)
    for event in events[:3]:
        with prepared(write_analysis(event)) as ready:
            assert 14 <= ready.injection["network_snr"] <= 30
    ini = ready.ini
    free = plan(START + "draws = 150\n" + POPULATION)
    draws = [e.source.resolve(ini, lambda p: p | {"network_snr": 1}) for e in free]
    mc, q, dec, time = np.transpose(
        [[d[key] for key in ("chirp_mass", "mass_ratio", "dec", "geocent_time")] for d in draws]
    )
    assert 19 < np.max(mc * (1 + q) ** 0.2 / q**0.6) < 20
    assert stats.kstest(np.sin(dec), stats.uniform(-1, 2).cdf).pvalue > 0.01
    assert stats.kstest(time - TIME, stats.uniform(-0.1, 0.2).cdf).pvalue > 0.01


def test_events_stay_finished_when_more_are_added_or_the_folder_moves(write_ini, folder):
    write_ini(psd_dict="{H1: psd.txt}")
    np.savetxt("psd.txt", [[10, 1e-46], [600, 1e-46]])
    text = START + "draws = 3\n" + POPULATION
    before = stamps(plan(text))
    assert before.items() < stamps(plan(text, draws=5)).items()
    (folder / "é lsewhere").mkdir()
    for name in ("a.ini", "a.prior", "psd.txt"):
        shutil.move(name, "é lsewhere")
    assert stamps(plan(text, "é lsewhere/c.ini")) == before
    reseeded = stamps(plan(text, "é lsewhere/c.ini", seed=2))
    np.savetxt("é lsewhere/psd.txt", [[10, 2e-46], [600, 1e-46]])
    for changed in (reseeded, stamps(plan(text, "é lsewhere/c.ini"))):
        assert not {*changed.values()} & {*before.values()}


def test_untidy_files_give_the_same_events(write_ini, folder):
    write_ini()
    (folder / "t.csv").write_text("chirp_mass,mass_ratio,network_snr\n12.5,0.5,10\n11,1,20\n")
    clean = stamps(plan(START + "injections = t.csv\nwith-gr = False\n"))
    (folder / "t.csv").write_bytes(
        b"\xef\xbb\xbfSources\r\nChirp Mass;q;Network_SNR\r\n12,5;0,5;10\r\n;;\r\n11;1;20"
    )
    untidy = "# Title\n\n[ Campaign ]\nAnalysis=a.ini  # note\nINJECTIONS\t= t.csv\nwith_gr = no\n"
    assert stamps(plan(untidy)) == clean


def test_listed_events_keep_their_own_settings(write_ini, folder):
    for label, seed in (("one", 7), ("two", 8)):
        write_ini(label=label, generation_seed=seed)
        shutil.copy("a.ini", f"{label}.event.ini")
    events = plan(START + "events = *.event.ini\n[event three]\ngeneration-seed = 9\n")
    seeds = {event.name: event.settings["generation-seed"] for event in events}
    assert seeds == {"one": "7", "two": "8", "three": "9"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("label = a\n", "starts with the line [campaign]"),
        (START + "draw = 3\n", "Did you mean draws"),
        (START + "draws = 3\n", "need a population"),
        (START + POPULATION, "no draws"),
        (START + "repeats = 0\n", "whole number from 1"),
        (START + "theories = masive_graviton\n", "Did you mean massive_graviton"),
        (START + "[grids]\n", "Did you mean grid"),
        (START + "[settings]\ndurations = 4\n", "Did you mean duration"),
        (START + "repeats = 2\n[settings]\ngeneration-seed = 4\n", "no fixed generation-seed"),
        (START + "[grid]\nmass_1 = 10, 20\n", "more than is needed"),
        (START + "[grid]\nlambda_g = 1e16, 1e16\n", "two events would be named"),
        (START + "[grid]\nlambda_g = big\n", "'big'"),
        (START + "[grid]\nra = linspace(0, 1, 999)\ndec = linspace(0, 1, 999)\n", "200,000"),
        (START + "[cluster]\nqueue = long\n", "local takes no queue"),
        (START + "[cluster]\nscheduler = slurm\n", "needs a number of workers"),
        ("[campaign]\nanalysis = b.ini\n", "b.ini: there is no such file"),
    ],
)
def test_mistakes_are_refused_by_name(command, write_ini, folder, text, words):
    write_ini()
    (folder / "c.ini").write_text(text)
    outcome = command("campaign", "c.ini")
    assert outcome.exit_code == 1
    assert outcome.stderr.startswith("Error: c.ini: ")
    assert words in outcome.stderr
    assert not (folder / "c").exists()


def test_the_papers_campaigns_have_their_sizes(folder):
    examples = Path(__file__).parents[1] / "examples"
    sizes = {"del_pozzo_2011/selection": 183, "del_pozzo_2011/bounds": 200}
    for name, size in (sizes | {"zimmerman_2019/binaries": 18}).items():
        path = examples / f"{name}.ini"
        events = plan(path.read_text(), path)
        assert len(events) == size
        with prepared(write_analysis(events[-1])) as ready:
            assert ready.injection["network_snr"] >= 5


def test_export_writes_a_bilby_pipe_job_for_each_hypothesis(command, write_ini, folder):
    write_ini(psd_dict="{H1: AdvVirgo}")
    (folder / "c.ini").write_text(START + "repeats = 2\n")
    assert command("campaign", "c.ini", "--export", "pipe").exit_code == 0
    jobs = [line.split()[1] for line in (folder / "pipe/build.sh").read_text().splitlines()[2:]]
    assert len(jobs) == 4
    seed = plan(START + "repeats = 2\n")[1].settings["generation-seed"]
    assert f"generation-seed = {seed}\n" in (folder / "pipe" / jobs[-1]).read_text()
