"""AP, CorLoc, proposal recall and accuracy."""
