rule reduce:
    input:
        plan=lab.plan,
        measured=lab.measured,
        calibrations=lab.calibrations,
    output:
        summary=results.summary("{study}"),
        csv=report(results.summary("{study}", "csv"), category="{study}", labels={"result": "summary"}),
        samples=results.samples("{study}"),
        provenance=results.provenance("{study}"),
        receipt=results.receipt("{study}"),
    log:
        results.log("{study}/reduce"),
    localrule: True
    conda:
        "../../envs/analysis.yaml"
    resources:
        machine=1,
    params:
        python=PYTHON,
        scripts=SCRIPTS,
        results=lab.results_folder,
    shell:
        "{params.python} {params.scripts:q}/reduce.py --study {wildcards.study:q} --measured {input.measured:q}"
        " --results {params.results:q} --log {log:q}"


# A profiled study has two tables more.
use rule reduce as reduce_profiled with:
    output:
        **rules.reduce.output,
        losses=report(results.losses("{study}"), category="{study}", labels={"result": "losses"}),
        functions=results.functions("{study}"),
    wildcard_constraints:
        study=lab.profiled_studies,


ruleorder: reduce_profiled > reduce


# This draws the figures too, as which of them have something to show is known only from the tables.
rule report:
    input:
        request=lab.request(results.shared_request("report")),
        tables=lab.tables,
    output:
        report=report(results.report, category="All studies", labels={"result": "report"}),
    log:
        results.log("report"),
    localrule: True
    conda:
        "../../envs/analysis.yaml"
    resources:
        machine=1,
    params:
        python=PYTHON,
        scripts=SCRIPTS,
        figures=lab.figure_options,
        results=lab.results_folder,
    shell:
        "{params.python} {params.scripts:q}/report.py --options {params.figures:q} --results {params.results:q} --log {log:q}"


# One figure that is asked for by name.
rule figure:
    input:
        summary=results.summary("{study}"),
    output:
        png=results.figure("{study}", "{figure}", "png"),
        svg=report(
            results.figure("{study}", "{figure}", "svg"), category="{study}", labels={"result": "{figure}"}
        ),
    log:
        results.log("{study}/figure-{figure}"),
    localrule: True
    conda:
        "../../envs/analysis.yaml"
    resources:
        machine=1,
    params:
        python=PYTHON,
        scripts=SCRIPTS,
        figures=lab.figure_options,
        results=lab.results_folder,
    shell:
        "{params.python} {params.scripts:q}/figure.py --study {wildcards.study:q} --name {wildcards.figure}"
        " --options {params.figures:q} --results {params.results:q} --log {log:q}"
