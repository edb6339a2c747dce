"""Finds each point's build among those that were kept, and has the missing ones built."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perflab.files import digest
from perflab.launch.child.uses import LISTING
from perflab.launch.invocation import Invocation, inherited_environment
from perflab.launch.runner import Runner
from perflab.plan.plan import Plan
from perflab.prepare import variables
from perflab.prepare.building import Builder, BuildFailed
from perflab.prepare.dependencies import Changes, Inspector, Setting
from perflab.prepare.leftovers import Leftovers
from perflab.prepare.receipts import EXE, Receipt, read_receipts
from perflab.prepare.states import explain
from perflab.study import template


@dataclass(frozen=True)
class Build:
    """The build of one or more points. It has a name unless it failed or has yet to run."""

    name: str = ""
    problem: str = ""  # why it failed
    pending: str = ""  # why it has to run


@dataclass
class _Variant:
    """The points that have the same command to build with, and the same variables."""

    recipe: str
    setting: Setting
    points: list[str]


def _variants(plan: Plan) -> list[_Variant]:
    inherited, command = variables.lasting(inherited_environment()), plan.method.build or ""
    variants: dict[str, _Variant] = {}
    for point in plan.points:
        invocation = Invocation(plan, point, "{exe}")
        words, own = invocation.words(command), invocation.study_variables
        if (key := repr((words, own))) not in variants:
            # The machine counts because of -march=native. Node types build at the same time, each for itself.
            recipe = digest(
                [words, plan.machine["model"], point.part, plan.method.epoch, plan.method.sources]
            )
            variants[key] = _Variant(recipe, Setting(invocation, inherited | own, words, is_build=True), [])
        variants[key].points.append(point.id)
    return [*variants.values()]


def _is_intact(receipt: Receipt, inspector: Inspector) -> bool:
    return all(
        inspector.content(inspector.places.path(name)) == state for name, state in receipt.products.items()
    )


def find_builds(plan: Plan, folder: Path, inspector: Inspector, runner: Runner | None) -> dict[str, Build]:
    """Returns each point's build by its id. Without a runner nothing is run, and what is missing is pending."""
    receipts, variants = read_receipts(folder), _variants(plan)
    inspector.outputs.update(name for receipt in receipts for name in (*receipt.products, *receipt.folders))
    leftovers = Leftovers(inspector)
    has_exe, known = "exe" in template.placeholders(plan.method.build or ""), len(receipts)

    def changes(receipt: Receipt, variant: _Variant) -> Changes:
        found = inspector.changes(receipt.dependencies, variant.setting)
        for name, old in receipt.rewritten.items():
            if (new := leftovers.origin(name)) != old:
                found[f"file {name}"] = old, new
        if receipt.is_anchored and receipt.dependencies.folder != inspector.places.folder:
            found["file the project's path, which its program holds,"] = "", "?"
        if has_exe and not any((folder / receipt.name).glob(f"{EXE}*")):
            return found | {"file {exe}": ("", "absent")}
        is_of_this_run = receipt in receipts[: len(receipts) - known]
        return found | (
            {"file what it reads": ("", "?")}
            if receipt.dependencies.unobserved_in and not is_of_this_run
            else {}
        )

    def matches(variant: _Variant, among: Sequence[Receipt]) -> list[Receipt]:
        return [r for r in among if r.name.startswith(variant.recipe) and not changes(r, variant)]

    # Variants may overwrite each other's files. That is fine for as long as no launch reads those.
    candidates = [matches(variant, receipts) for variant in variants]
    allowed = {product for some in candidates for receipt in some for product in receipt.products.items()}

    def spoiled(receipt: Receipt) -> list[str]:
        return [n for n in receipt.needed if (n, inspector.content(inspector.places.path(n))) not in allowed]

    chosen = [next((receipt for receipt in some if not spoiled(receipt)), None) for some in candidates]
    builder = runner and Builder(folder, inspector, runner, receipts, leftovers)
    builds: dict[str, Build] = {}
    for variant, receipt, stale in zip(variants, chosen, candidates, strict=True):
        receipt = receipt or next(iter(matches(variant, receipts[: len(receipts) - known])), None)
        last = next((r for r in receipts if r.name.startswith(variant.recipe)), None)
        changed = changes(last, variant) if last and not receipt else {}
        if receipt:
            build = Build(receipt.name)
        elif not builder:
            reasons = [explain(key, *states) for key, states in changed.items()]
            reasons += [f"{name} is not as it was built" for r in stale[:1] for name in spoiled(r)]
            build = Build(pending=next(iter(reasons), "there is no build with this command"))
        else:
            # Make lists its folder. A new README there is no reason to compile everything again.
            only_listings = changed and all(key.startswith(LISTING) for key in changed)
            can_continue = (
                only_listings and last is receipts[0] and len(variants) == 1 and _is_intact(last, inspector)
            )
            try:
                with leftovers.locked():
                    receipt = builder.build(variant.recipe, variant.setting, last if can_continue else None)
                build = Build(receipt.name)
            except BuildFailed as failure:
                build = Build(problem=str(failure))
        builds |= dict.fromkeys(variant.points, build)
    return builds
