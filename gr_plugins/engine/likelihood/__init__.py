"""A template's likelihood, with the extrinsic parameters integrated out."""
