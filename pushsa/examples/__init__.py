"""The bundled examples: experiments, and the code that they name."""
