# S-AVH: the streaming encoder alone.
name: none
options: {}
