rule reduce:
    input:
        lambda wildcards: lab.measurements(wildcards.study),
    output:
        results.summary("{study}"),
        results.summary("{study}", "csv"),
        results.samples("{study}"),
    log:
        results.log("{study}/reduce"),
    resources:
        machine=1,
    shell:
        STEP + "{wildcards.study:q}"


rule figure:
    input:
        results.summary("{study}"),
    output:
        results.figure("{study}", "{figure}", "png"),
        results.figure("{study}", "{figure}", "svg"),
    log:
        results.log("{study}/figure-{figure}"),
    resources:
        machine=1,
    shell:
        STEP + "{wildcards.study:q} {wildcards.figure}"


rule report:
    input:
        lambda _: lab.reported_files(),
        lambda _: lab.signal("report"),
    output:
        results.report,
    log:
        results.log("report"),
    resources:
        machine=1,
    params:
        studies=lambda _: lab.reported,
    shell:
        STEP + "{params.studies:q}"
