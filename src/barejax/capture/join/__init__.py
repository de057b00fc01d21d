"""Where paths meet: the values of a branch's arms or a loop's iterations become one."""
