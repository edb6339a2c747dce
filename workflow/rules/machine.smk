rule detect:
    input:
        step.detect_inputs,
    output:
        results.machine("{site}"),
    log:
        results.log("detect{site}"),
    conda:
        "../../envs/measure.yaml"
    resources:
        **step.on_a_node(alone=False),
    params:
        command=step.command("detect"),
    shell:
        "{params.command} {log:q}"


rule calibrate:
    input:
        step.calibrate_inputs,
    output:
        results.calibration("{site}"),
    log:
        results.log("calibrate{site}"),
    conda:
        "../../envs/measure.yaml"
    resources:
        **step.on_a_node(),
    params:
        command=step.command("calibrate"),
    shell:
        "{params.command} {log:q}"


rule assembly:
    output:
        results.assembly("{study}", "{variant}"),
    log:
        results.log("{study}/assembly-{variant}"),
    localrule: True
    conda:
        "../../envs/measure.yaml"
    resources:
        machine=1,
    params:
        command=step.assembly_command,
    shell:
        "{params.command} {output:q} 2>&1 | tee {log:q}"
