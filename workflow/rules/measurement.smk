rule plan:
    input:
        request=lab.request(results.request("{study}")),
        machines=lab.machines,
    output:
        plan=results.plan("{study}"),
    log:
        results.log("{study}/plan"),
    localrule: True
    conda:
        "../../envs/measure.yaml"
    resources:
        machine=1,
    params:
        python=PYTHON,
        scripts=SCRIPTS,
        config=lab.config,
        node_types=lab.node_types,
    shell:
        "{params.python} {params.scripts:q}/plan.py --config {params.config:q} --study {wildcards.study:q}"
        " --machines {input.machines:q} --types {params.node_types:q} --plan {output.plan:q} --log {log:q}"


# A build takes all the cores and much of the memory, so this too has the machine to itself.
rule prepare:
    input:
        plan=results.plan("{study}"),
    output:
        prepared=results.prepared("{study}", "{part}"),
    log:
        results.log("{study}/prepare{part}"),
    conda:
        lab.environment
    resources:
        **lab.on_a_node(),
    params:
        python=PYTHON,
        scripts=SCRIPTS,
        results=lab.results_folder,
    shell:
        "{params.python} {params.scripts:q}/prepare.py --plan {input.plan:q} --part {wildcards.part}"
        " --results {params.results:q} --prepared {output.prepared:q} --log {log:q}"


rule measure:
    input:
        plan=results.plan("{study}"),
        prepared=results.prepared("{study}", "{part}"),
    output:
        measured=results.manifest("{study}", "{part}", "{shard}"),
    log:
        results.log("{study}/measure{part}{shard}"),
    conda:
        lab.environment
    resources:
        **lab.on_a_node(),
    params:
        python=PYTHON,
        scripts=SCRIPTS,
        cores=lab.cores,
        run=lab.run,
        results=lab.results_folder,
    shell:
        "{params.python} {params.scripts:q}/measure.py --plan {input.plan:q} --prepared {input.prepared:q}"
        " --part {wildcards.part} --shard {wildcards.shard} --run {params.run} --cores {params.cores}"
        " --results {params.results:q} --measured {output.measured:q} --log {log:q}"
