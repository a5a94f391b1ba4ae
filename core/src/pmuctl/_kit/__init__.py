"""For plugin authors and packagers: the scaffold, the conformance checks and the doctor."""
