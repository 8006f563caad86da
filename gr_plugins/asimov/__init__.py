"""A pipeline for asimov. Only `pipeline` imports asimov, which finds it by its entry point."""
