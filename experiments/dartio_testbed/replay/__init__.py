"""From what an application did, as traces or a Darshan log tell it, to a scenario that does it."""
