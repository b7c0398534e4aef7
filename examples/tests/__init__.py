"""The examples' own tests. Run them with: pytest examples"""
