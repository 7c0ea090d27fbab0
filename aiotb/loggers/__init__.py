"""The classes that users log through, and the calls that they share."""
