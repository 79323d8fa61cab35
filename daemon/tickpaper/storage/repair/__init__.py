"""`tickpaper recover`: from whatever is left in a state folder to one that starts."""
