"""Tables and arrays, as users save them. There is one reader for sites and for the planner."""
