"""The lab: Python computes the views of a scenario, and a page or a notebook widget draws them."""
