"""How `auto` finds candidates, weighs the evidence for each, and picks one."""
