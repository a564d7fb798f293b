"""Give it photos that share an object, and it marks that object in each one."""
