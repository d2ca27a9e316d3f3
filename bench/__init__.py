"""Every speed workload beside its peers. `python -m bench --help` says how to run them."""
