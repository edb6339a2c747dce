rule plan:
    input:
        results.machine,
        lambda wildcards: lab.signal("plan", wildcards.study),
    output:
        results.plan("{study}"),
    log:
        results.log("{study}/plan"),
    resources:
        machine=1,
    params:
        config=lambda wildcards: lab.definition(wildcards.study).file,
    shell:
        STEP + "{wildcards.study:q} {params.config:q}"


rule prepare:
    input:
        results.plan("{study}"),
        lambda wildcards: lab.signal("prepare", wildcards.study),
    output:
        results.prepared("{study}"),
    log:
        results.log("{study}/prepare"),
    resources:
        machine=WHOLE_MACHINE,  # builds and data take all the cores and much of the memory
    params:
        surroundings=lambda wildcards: lab.surroundings(wildcards.study),
    shell:
        STEP + "{wildcards.study:q} {lab.cores} {params.surroundings}"


rule measure:
    input:
        results.plan("{study}"),
        results.prepared("{study}"),
        lambda wildcards: lab.calibration(wildcards.study),
        lambda wildcards: lab.signal("measure", wildcards.study),
    output:
        results.manifest("{study}"),
    log:
        results.log("{study}/measure"),
    resources:
        machine=WHOLE_MACHINE,
    shell:
        STEP + "{wildcards.study:q} {lab.cores}"
