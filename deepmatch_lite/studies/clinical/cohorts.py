"""The paper's three studies of the NIS, declared as data, and the cohort that each selects."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...core.checks import check_choice
from ...inference.design import Design
from ...nis.codes import code_table, in_ccs, listed
from ...nis.features import CCS_FEATURES, CODE_FEATURES, CodeLists, conditions, risk_scores
from ...nis.records import Records

_NUMBERS = ["AGE", "FEMALE", "ELECTIVE", "CM_OBESE"]
_CATEGORIES = ["HCUP_ED", "HOSP_DIVISION", "PAY1", "PL_NCHS", "TRAN_IN", "ZIPINC_QRTL"]
_BAGS = ["diagnoses", "chronic_conditions", "body_systems", "procedures", "external_causes"]
_NOT_IN_TABLE_4 = {"diabetes_complications", "dvt_history", "anticoagulant_use"}
_CONDITIONS = [k for k in [*CCS_FEATURES, *CODE_FEATURES] if k not in _NOT_IN_TABLE_4]
# AHRQ calls these chronic, but they can be events of the stay: infarction, cardiac arrest, stroke
# and TIA; what those do to the brain and limbs; clotting disasters, ventricular tachycardia,
# and thrombolysis at another hospital in the last day.
_EVENT_GROUPS = (100, 107, 109, 112)
_EVENTS = r"348[1345]|34882|342|3332|3453|78003|7843|2866|28984|4271|V4588"

#: The survey design of any cohort.
DESIGN = Design("weight", "hospital", "stratum", sampled="hospitals_sampled")


@dataclass(frozen=True)
class Codes:
    """Stays with any of some codes as a ``"procedure"``, ``"diagnosis"`` or ``"principal"`` one."""

    where: str
    written: str = ""
    ccs: tuple[int, ...] = ()

    @property
    def codes(self) -> frozenset[str]:
        """The codes as the files spell them."""
        return listed(self.written) | in_ccs(*self.ccs)

    def condition(self) -> str:
        """Return the SQL test, with one ``?`` for the codes."""
        lists = {"procedure": "PR", "diagnosis": "list_append(DX, DX1)", "principal": "[DX1]"}
        return f"list_has_any({lists[self.where]}, ?)"


@dataclass(frozen=True)
class Study:
    """A population, an exposure, and the covariates that the paper's experts chose.

    Attributes
    ----------
    expert : tuple of str
        The columns of a cohort that make up the paper's expert propensity score.

    Examples
    --------
    >>> study = dm.studies.STROKE
    >>> cohort = study.cohort(dm.nis.simulate(1000, study=study))
    >>> set(study.covariates("curated")) < set(cohort), study.versions
    (True, ('published', 'principal', 'corrected'))
    """

    key: str
    name: str
    population: Codes | None
    exposure: Codes
    expert: tuple[str, ...]
    corrected_population: Codes | None = None
    comparator: Codes | None = None
    added_by_authors: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """A word for it, in a table."""
        return self.key if len(self.key) <= 3 else self.key.capitalize()

    @property
    def versions(self) -> tuple[str, ...]:
        """The versions of its cohort."""
        return ("published", *["principal"] * (self.exposure.where == "diagnosis"), "corrected")

    def covariates(self, which: str, version: str = "corrected") -> list[str]:
        """Return the names of the ``"expert"`` set, the ``"curated"`` set, or ``"all"``.

        As published, the second is the paper's Table 4, and the third the autoencoder's inputs.
        Corrected, each set holds the one before it, and the third adds the baseline diagnoses.
        """
        check_choice("which", which, ["expert", "curated", "all"])
        check_choice("version", version, self.versions)
        common = ["FEMALE", "ELECTIVE", *_CATEGORIES, *_CONDITIONS, "diabetes_level"]
        if version == "corrected":
            curated = list(dict.fromkeys([*self.expert, "AGE", "CM_OBESE", *common]))
            sets = list(self.expert), curated, [*curated, "diagnoses"]
        else:
            fields = ["FEMALE", "HCUP_ED", "TRAN_IN", "ELECTIVE", "ZIPINC_QRTL"]
            sets = (
                [*self.expert, *self.added_by_authors],
                ["age_decile", *common, "TRAN_OUT", "chads_vasc"],
                ["age_decile", *fields, *_BAGS],
            )
        return sets[["expert", "curated", "all"].index(which)]

    def eligible(self, records: Records, version: str = "corrected") -> Records:
        """Apply the exclusions of the paper's text or, as published, of the authors' code."""
        check_choice("version", version, self.versions)
        _check_records(records)
        return records.under("paper" if version == "corrected" else "authors")

    def inputs(self, cohort: pd.DataFrame, version: str = "corrected") -> pd.DataFrame:
        """Return what the autoencoder learns. As published, every field but age is one-hot."""
        table = cohort[self.covariates("all", version)]
        flags = [] if version == "corrected" else ["FEMALE", "ELECTIVE"]
        return table.astype(dict.fromkeys(flags, "category"))

    def encoder(self, version: str = "corrected", **settings: Any) -> Any:
        """Return an unfitted `Autoencoder`. As published, it has the paper's loss."""
        from ...latent.autoencoder import Autoencoder

        check_choice("version", version, self.versions)
        return Autoencoder(loss="outputs" if version == "corrected" else "columns", **settings)

    def cohort(self, records: Records, version: str = "corrected") -> pd.DataFrame:
        """Return a row per stay, indexed by year and key.

        The columns are `treated`, `died`, the four of `dm.studies.DESIGN`, and then the
        features. A missing category becomes a level of its own, -1.

        Parameters
        ----------
        version
            ``"published"`` follows the paper. Its features draw on every code of the stay, the
            exposure's included, and an unknown death counts as survival.

            ``"principal"`` is the same, but a diagnosis counts as the exposure only where it is
            the principal one. That appears to be what the authors' code did.

            ``"corrected"`` draws only on secondary diagnoses that are chronic or state a history,
            less the exposure's, since the files do not say when a diagnosis was made. An unknown
            death is missing, and the populations of two studies are narrower.
        """
        check_choice("version", version, self.versions)
        _check_records(records)
        corrected = version == "corrected"
        population = (corrected and self.corrected_population) or self.population
        test = (population.condition(), [sorted(population.codes)]) if population else ("true", [])
        table = records.select(*test)
        stays = table.drop_columns(["DX1", "DX", "PR", "ECODE"]).to_pandas()
        diagnoses, procedures = CodeLists(table["DX1"], table["DX"]), CodeLists(table["PR"])
        searched = procedures if self.exposure.where == "procedure" else diagnoses
        if version == "principal":
            searched = CodeLists(table["DX1"])
        strata = pd.MultiIndex.from_frame(stays[["YEAR", "NIS_STRATUM"]])

        cohort = pd.DataFrame(
            {
                "treated": searched.has(self.exposure.codes),
                "died": stays["DIED"].astype("Int8")
                if corrected
                else stays["DIED"].fillna(0).astype("Int8"),
                "weight": stays["DISCWT"],
                # Hospitals are numbered afresh each year, and each year is a sample of its own.
                "hospital": stays.groupby(["YEAR", "HOSP_NIS"], dropna=False).ngroup(),
                "stratum": stays.groupby(["YEAR", "NIS_STRATUM"], dropna=False).ngroup(),
                "hospitals_sampled": records.hospitals().reindex(strata).to_numpy(),
            }
        )
        cohort[_NUMBERS] = stays[_NUMBERS].fillna({"CM_OBESE": 0}).astype("Int16")
        cohort["AWEEKEND"] = stays["AWEEKEND"] == 1
        if not corrected:
            cohort["age_decile"] = cohort["AGE"] // 10  # decades, as in the authors' code
        categories = _CATEGORIES if corrected else [*_CATEGORIES, "TRAN_OUT"]
        cohort[categories] = stays[categories].fillna(-1).astype(int).astype("category")
        if "proximal_dvt" in self.expert:
            cohort["proximal_dvt"] = diagnoses.has(listed("453.41"))

        known = code_table()
        if corrected:
            diagnoses, allowed = CodeLists(table["DX"]), self._baseline_codes()
            bags = {"diagnoses": diagnoses.lists(pd.Series(sorted(allowed), sorted(allowed)))}
        else:
            allowed = frozenset(known.index)
            bags = {
                "diagnoses": diagnoses.lists(),
                "chronic_conditions": diagnoses.lists(known.index.to_series()[known["chronic"]]),
                "body_systems": diagnoses.lists(known["body_system"]),
                "procedures": procedures.lists(),
                "external_causes": CodeLists(table["ECODE"]).lists(),
            }
        cohort = cohort.assign(**conditions(diagnoses, allowed))
        if corrected:  # an acute stroke code may be this stay's; these two say that it was earlier
            cohort["stroke_history"] = diagnoses.has(listed("V12.54") | in_ccs(113))
        cohort = cohort.assign(**risk_scores(cohort, diagnoses.has(listed("V12.54"))), **bags)
        cohort.index = pd.MultiIndex.from_frame(stays[["YEAR", "KEY_NIS"]])
        if corrected and self.comparator:
            return cohort[~(cohort["treated"] & procedures.has(self.comparator.codes))]
        return cohort

    def _baseline_codes(self) -> frozenset[str]:
        """Return the diagnoses that were probably there before the stay, less the exposure's."""
        known = code_table()
        history = {code for code in known.index if re.match(r"V(1[0-9]|4[2-5]|586)", code)}
        acute = known["description"].str.contains(r"\bacute\b", case=False)
        acute &= ~known.index.isin(in_ccs(range(11, 48)))  # but acute leukaemia is no event
        events = in_ccs(*_EVENT_GROUPS).union(known.index[acute | known.index.str.match(_EVENTS)])
        exposure = self.exposure.codes if self.exposure.where != "procedure" else frozenset()
        return frozenset(history.union(known.index[known["chronic"]])) - events - exposure


def _check_records(records: Records) -> None:
    if not isinstance(records, Records):
        kind = type(records).__name__
        raise ValueError(f"records must come from dm.nis.load, simulate or read_nhds; got {kind}.")


#: Every stay, with no exposure, for maps of the latent space.
EVERYONE = Study("EVERYONE", "all stays", None, Codes("procedure"), ())
DVT = Study(
    "DVT",
    "thrombolysis for deep vein thrombosis",
    population=Codes("diagnosis", "453.41 453.42 453.2"),
    exposure=Codes("procedure", "99.10"),
    expert=(
        *("AGE", "FEMALE", "CM_OBESE", "peripheral_vascular_disease", "smoking", "coagulopathy"),
        *("proximal_dvt", "dvt_history", "anticoagulant_use"),
    ),
    added_by_authors=("cancer",),
)
CAROTID = Study(
    "CAROTID",
    "carotid stenting against endarterectomy",
    population=Codes("procedure", "38.12 00.61 00.63"),
    exposure=Codes("procedure", "00.61 00.63"),
    comparator=Codes("procedure", "38.12"),
    expert=(
        *("AGE", "FEMALE", "CM_OBESE", "essential_hypertension", "complicated_hypertension"),
        *("dyslipidemia", "coronary_artery_disease", "prior_mi", "prior_cabg", "heart_failure"),
        *("atrial_fibrillation", "arrhythmia", "stroke_history", "peripheral_vascular_disease"),
        *("diabetes", "smoking"),
    ),
)
STROKE = Study(
    "STROKE",
    "atrial fibrillation in stroke",
    population=Codes("diagnosis", ccs=(109, 112)),
    corrected_population=Codes(
        "principal", "433.01 433.11 433.21 433.31 433.81 433.91 434.01 434.11 434.91 436"
    ),
    exposure=Codes("diagnosis", "427.31"),
    expert=("AGE", "FEMALE", "CM_OBESE", "kidney_disease", "coagulopathy", "chads_vasc"),
)
