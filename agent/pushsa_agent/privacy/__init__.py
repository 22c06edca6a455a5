"""Masks that cancel in a sum over all sites, and seals that only a site can open."""
