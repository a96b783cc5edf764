"""The LaBSE paper's recipe: MLM and TLM pretraining, and then translation ranking."""
