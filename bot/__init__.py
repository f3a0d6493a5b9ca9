"""The Unbraid bot: adapters, store, labeller, digests and command line."""
