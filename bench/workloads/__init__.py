"""A module for each family of workloads, with a `workloads(data)`."""
