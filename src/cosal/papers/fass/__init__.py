"""FASS is feature-adaptive semi-supervised co-saliency (Zheng, Zha and Zhuang, ACM Multimedia 2018)."""
