"""Which captured turn, if any, is this part of a request?"""
