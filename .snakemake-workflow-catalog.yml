usage:
  mandatory-flags:
    desc: None. Without --configfile, the two built-in kernels are measured.
    flags: ""
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
