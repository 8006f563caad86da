"""The priors, in the coordinates that the sampler draws."""
