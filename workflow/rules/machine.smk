rule detect:
    input:
        lambda _: lab.signal("detect"),
    output:
        results.machine,
    log:
        results.log("detect"),
    resources:
        machine=1,
    shell:
        STEP


rule calibrate:
    input:
        results.machine,
        lambda _: lab.signal("calibrate"),
    output:
        results.calibration,
    log:
        results.log("calibrate"),
    resources:
        machine=WHOLE_MACHINE,
    shell:
        STEP + "{lab.cores}"
