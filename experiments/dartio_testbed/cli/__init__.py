"""The commands of `dartio`: their arguments and help, and how they present their answers."""
