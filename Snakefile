# `include:` would drop the included file's default target.
workflow.include("workflow/Snakefile", overwrite_default_target=True)
