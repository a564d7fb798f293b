"""SAEF, STCNN, FASS and the baselines live here, with all that only they use."""
