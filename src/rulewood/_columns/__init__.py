"""What trees and discretisation share: column kinds, cuts, conditions, entropy and SDR."""
