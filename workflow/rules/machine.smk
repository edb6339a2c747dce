rule detect:
    input:
        request=lab.request(results.shared_request("machine{site}")),
    output:
        machine=results.machine("{site}"),
    log:
        results.log("detect{site}"),
    conda:
        "../../envs/measure.yaml"
    resources:
        **lab.on_a_node(alone=False),
    params:
        python=PYTHON,
        scripts=SCRIPTS,
        node=lab.node_request,
    shell:
        "{params.python} {params.scripts:q}/detect.py --request {params.node:q} --machine {output.machine:q} --log {log:q}"


rule calibrate:
    input:
        request=lab.request(results.shared_request("calibration{site}")),
        machine=results.machine("{site}"),
    output:
        calibration=results.calibration("{site}"),
    log:
        results.log("calibrate{site}"),
    conda:
        "../../envs/measure.yaml"
    resources:
        **lab.on_a_node(),
    params:
        python=PYTHON,
        scripts=SCRIPTS,
        cores=lab.cores,
        results=lab.results_folder,
    shell:
        "{params.python} {params.scripts:q}/calibrate.py --machine {input.machine:q} --site {wildcards.site}"
        " --cores {params.cores} --results {params.results:q} --log {log:q}"


rule assembly:
    output:
        listing=results.assembly("{study}", "{variant}"),
    log:
        results.log("{study}/assembly-{variant}"),
    localrule: True
    conda:
        "../../envs/measure.yaml"
    resources:
        machine=1,
    params:
        python=PYTHON,
        scripts=SCRIPTS,
        kernel=lab.kernel,
    shell:
        "{params.python} {params.scripts:q}/assembly.py --kernel {params.kernel:q} --variant {wildcards.variant}"
        " --listing {output.listing:q} --log {log:q}"
