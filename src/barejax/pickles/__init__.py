"""What our objects pickle as, and the migration that opens the pickles of earlier releases."""
