# This comment has to survive too.
zebra: 0
aardvark: 1
