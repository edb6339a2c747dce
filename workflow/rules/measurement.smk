rule plan:
    input:
        step.plan_inputs,
    output:
        results.plan("{study}"),
    log:
        results.log("{study}/plan"),
    localrule: True
    conda:
        "../../envs/measure.yaml"
    resources:
        machine=1,
    params:
        command=step.command("plan"),
    shell:
        "{params.command} {log:q}"


# Builds and data take all the cores and much of the memory, so this too has the machine to itself.
rule prepare:
    input:
        step.prepare_inputs,
    output:
        results.prepared("{study}", "{part}"),
    log:
        results.log("{study}/prepare{part}"),
    conda:
        step.environment
    resources:
        **step.on_a_node(),
    params:
        command=step.command("prepare"),
    shell:
        "{params.command} {log:q}"


rule measure:
    input:
        step.measure_inputs,
    output:
        results.manifest("{study}", "{part}", "{shard}"),
    log:
        results.log("{study}/measure{part}{shard}"),
    conda:
        step.environment
    resources:
        **step.on_a_node(),
    params:
        command=step.command("measure"),
    shell:
        "{params.command} {log:q}"
