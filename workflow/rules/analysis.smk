rule reduce:
    input:
        step.reduce_inputs,
    output:
        results.summary("{study}"),
        report(results.summary("{study}", "csv"), category="{study}", labels={"result": "summary"}),
        results.samples("{study}"),
    log:
        results.log("{study}/reduce"),
    localrule: True
    conda:
        "../../envs/analysis.yaml"
    resources:
        machine=1,
    params:
        command=step.command("reduce"),
    shell:
        "{params.command} {log:q}"


rule figure:
    input:
        results.summary("{study}"),
    output:
        results.figure("{study}", "{figure}", "png"),
        report(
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
        command=step.command("figure"),
    shell:
        "{params.command} {log:q}"


rule report:
    input:
        step.report_inputs,
    output:
        report(results.report, category="All studies", labels={"result": "report"}),
    log:
        results.log("report"),
    localrule: True
    conda:
        "../../envs/analysis.yaml"
    resources:
        machine=1,
    params:
        command=step.command("report"),
    shell:
        "{params.command} {log:q}"
